import { type BindingDeclaration, type Declarations, fieldIdentity } from 'warrenmq';
import { isShared } from '../mapping/topics.js';
import { QOS0_QUEUE } from '../qos0-queue.js';
import { Filters } from './filters.js';
import type { MqttSession } from './session.js';
import { bindingsOf, ownQueue, queueOf, type Subscription } from './subscription.js';

/** The subscriptions of one session, and the queues and bindings that serve them. */
export class Subscriptions {
  readonly byFilter = new Map<string, Subscription>();
  /** Those that are not shared. */
  readonly filters = new Filters();
  /** How many of them leave out the client's own messages. */
  noLocal = 0;

  constructor(private readonly session: MqttSession) {}

  /** Adds a subscription, or replaces that of its filter, with the permissions of the client. */
  async add(subscription: Subscription, topology: Declarations): Promise<void> {
    const { realm } = this.session;
    const { filter } = subscription;
    const earlier = this.byFilter.get(filter);
    const same = fieldIdentity(earlier) === fieldIdentity(subscription);
    const [binding, levelBinding] = this.bindingsOf(subscription);
    // Messages arrive as soon as the binding is there, which is before it is durable.
    this.note(subscription);
    try {
      await this.declare(subscription, topology);
      await topology.bind(binding!);
      if (levelBinding) await realm.vhost.bind(levelBinding);
    } catch (error) {
      if (earlier) this.note(earlier);
      else await this.remove(filter);
      throw error;
    }
    if (earlier && !same) await this.unbind(earlier);
  }

  /** Returns whether there was such a subscription. Giving one up takes no permission. */
  async remove(filter: string): Promise<boolean> {
    const { realm, clientId } = this.session;
    const subscription = this.byFilter.get(filter);
    if (!subscription) return false;
    const queue = queueOf(clientId, subscription);
    this.forget(subscription);
    const left = isShared(filter) ? realm.leaveGroup(queue, this.session) : undefined;
    await Promise.all([left, this.unbind(subscription)]);
    return true;
  }

  /** Removes them all, with the session's queues and the messages in them. */
  async clear(): Promise<void> {
    const { realm } = this.session;
    const deleted = this.ownQueues().map((queue) => realm.vhost.deleteQueue(queue));
    const shared = [...this.byFilter.keys()].filter(isShared);
    await Promise.all([...deleted, ...shared.map((filter) => this.remove(filter))]);
  }

  /** The names of the session's own queues that exist. */
  ownQueues(): string[] {
    const { realm, clientId } = this.session;
    const names = [ownQueue(clientId, 0), ownQueue(clientId, 1)];
    return names.filter((name) => realm.vhost.queues.has(name));
  }

  /** Takes in a subscription, in place of any other with its filter. */
  note(subscription: Subscription): void {
    const { realm, clientId } = this.session;
    const earlier = this.byFilter.get(subscription.filter);
    if (earlier) this.forget(earlier);
    this.byFilter.set(subscription.filter, subscription);
    if (subscription.noLocal) this.noLocal++;
    if (!isShared(subscription.filter)) this.filters.add(subscription);
    else realm.joinGroup(queueOf(clientId, subscription), this.session);
  }

  private forget(subscription: Subscription): void {
    this.byFilter.delete(subscription.filter);
    if (subscription.noLocal) this.noLocal--;
    this.filters.remove(subscription);
  }

  private async declare(subscription: Subscription, topology: Declarations): Promise<void> {
    const { realm, clientId, durable } = this.session;
    const name = queueOf(clientId, subscription);
    if (realm.vhost.queues.has(name)) return;
    const exclusive = !durable && !isShared(subscription.filter);
    const type = exclusive && subscription.qos === 0 ? QOS0_QUEUE : 'classic';
    await topology.declareQueue({ name, type, durable: true, exclusive });
  }

  private async unbind(subscription: Subscription): Promise<void> {
    const { vhost } = this.session.realm;
    await Promise.all(this.bindingsOf(subscription).map((one) => vhost.unbind(one)));
  }

  private bindingsOf(subscription: Subscription): BindingDeclaration[] {
    const { realm, clientId } = this.session;
    return bindingsOf(realm.exchange, queueOf(clientId, subscription), subscription);
  }
}
