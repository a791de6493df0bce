import { BrokerError } from 'warrenmq';
import { consumingCommands } from './consuming-commands.js';
import { AmqpError } from './errors.js';
import type { Fields, Method, MethodName } from './methods.js';
import { invalid, type OpenChannel } from './open-channel.js';
import { topologyCommands } from './topology-commands.js';

type Handler<Given> = (channel: OpenChannel, fields: Given) => void | Promise<void>;

export type Commands = { readonly [Name in MethodName]?: Handler<Fields<Name>> };

const commands: Commands = {
  ...topologyCommands,
  ...consumingCommands,

  'channel.flow'(channel, { active }) {
    if (!active) throw new AmqpError('NOT_IMPLEMENTED', 'active=false');
    channel.send('channel.flow-ok', { active });
  },

  'access.request'(channel) {
    channel.send('access.request-ok', { ticket: 1 });
  },

  'confirm.select'(channel, { nowait }) {
    channel.selectConfirms();
    if (!nowait) channel.send('confirm.select-ok', {});
  },

  'tx.select'(channel) {
    channel.selectTransactions();
    channel.send('tx.select-ok', {});
  },

  async 'tx.commit'(channel) {
    try {
      await channel.expectTransaction().commit();
    } catch (error) {
      throw BrokerError.from(error).code === 'queue-full'
        ? invalid('partial tx completion')
        : error;
    }
    channel.send('tx.commit-ok', {});
  },

  'tx.rollback'(channel) {
    channel.expectTransaction().rollback();
    channel.send('tx.rollback-ok', {});
  },
};

/** Carries out a method on an open channel. A promise holds back the channel's later methods. */
export function runCommand(channel: OpenChannel, method: Method): undefined | Promise<void> {
  const handler = commands[method.name] as Handler<unknown> | undefined;
  if (!handler) throw new AmqpError('COMMAND_INVALID', 'unimplemented method');
  return handler(channel, method.fields) ?? undefined;
}
