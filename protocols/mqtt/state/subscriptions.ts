import { type BindingDeclaration, type Declarations, fieldIdentity } from 'warrenmq';
import { isShared } from '../mapping/topics.js';
import { QOS0_QUEUE } from '../qos0-queue.js';
import { Filters } from './filters.js';
import type { MqttSession } from './session.js';
import { bindingsOf, ownQueues, queueOf, type Subscription } from './subscription.js';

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
    const { realm, clientId } = this.session;
    const queue = queueOf(clientId, subscription);
    const earlier = this.byFilter.get(subscription.filter);
    const same = fieldIdentity(earlier) === fieldIdentity(subscription);
    const bindings = this.bindingsOf(subscription);
    // From here on, the last other member does not take the queue with it.
    if (isShared(subscription.filter)) realm.joinGroup(queue, this.session);
    try {
      await this.declare(subscription, topology);
      // Either call applies the permissions of a binding, and changes nothing.
      await (same ? topology.bind(bindings[0]!) : topology.unbind(bindings[0]!));
    } catch (error) {
      if (!earlier) await realm.leaveGroup(queue, this.session);
      throw error;
    }
    // The change itself takes one step, so that no message falls between old and new, or gets both.
    this.note(subscription);
    const bound = bindings.map((binding) => realm.vhost.bind(binding));
    await Promise.all([...bound, earlier && !same && this.unbind(earlier)]);
  }

  /** Returns whether there was such a subscription. Giving one up takes no permission. */
  async remove(filter: string): Promise<boolean> {
    const { realm, clientId } = this.session;
    const subscription = this.byFilter.get(filter);
    if (!subscription) return false;
    const queue = queueOf(clientId, subscription);
    this.forget(subscription);
    await Promise.all([realm.leaveGroup(queue, this.session), this.unbind(subscription)]);
    return true;
  }

  /** Removes them all, with the session's queues and the messages in them. */
  async clear(): Promise<void> {
    const { realm, clientId } = this.session;
    const deleted = ownQueues(realm.vhost, clientId).map((queue) => realm.vhost.deleteQueue(queue));
    const shared = [...this.byFilter.keys()].filter(isShared);
    const left = shared.map((filter) => this.remove(filter));
    for (const subscription of this.byFilter.values()) this.forget(subscription);
    await Promise.all([...deleted, ...left]);
  }

  /** Takes in a subscription, in place of any other with its filter. */
  note(subscription: Subscription): void {
    const { realm, clientId } = this.session;
    const earlier = this.byFilter.get(subscription.filter);
    if (earlier) this.forget(earlier);
    this.byFilter.set(subscription.filter, subscription);
    realm.dottedFilters.add(subscription.filter);
    if (subscription.noLocal) this.noLocal++;
    if (!isShared(subscription.filter)) this.filters.add(subscription);
    else realm.joinGroup(queueOf(clientId, subscription), this.session);
  }

  private forget(subscription: Subscription): void {
    this.byFilter.delete(subscription.filter);
    this.session.realm.dottedFilters.remove(subscription.filter);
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
