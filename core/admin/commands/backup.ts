import type { DependencyContainer } from 'tsyringe';
import type { Command, Peers } from '../../contracts/index.js';
import { BrokerError } from '../../message/errors.js';
import { Attachment, type ResultWithAttachment } from '../attachment.js';
import type { BackupPart } from '../backup/backup.js';
import type { BackupRequest, Backups } from '../backup/backups.js';

const QUESTION = 'core.backup';

/**
 * The file is on the operator's side, so `warrenctl` writes it. It begins a backup, and then asks
 * for one part after another. Behind a load balancer those requests may reach any node.
 */
export function backupCommands(
  container: DependencyContainer,
  peers: Peers,
  node: string,
): Record<string, Command> {
  let backups: Promise<Backups> | undefined;
  peers.answer(QUESTION, async (request: BackupRequest) => {
    backups ??= import('../backup/backups.js').then(({ Backups }) => Backups.addTo(container));
    return (await backups).answer(request);
  });
  const ask = <Answer>(leader: unknown, request: BackupRequest): Promise<Answer> =>
    peers.ask(String(leader), QUESTION, request);
  return {
    backup: {
      usage: 'FILE',
      description: "Writes the topology, users and messages to a file, for 'warren restore'",
      arity: [1, 1],
      flags: { step: 'string', leader: 'string', id: 'string', offset: 'string' },
      async run({ flags, actor }): Promise<ResultWithAttachment> {
        const { step, leader } = flags;
        const id = String(flags.id);
        if (step === 'begin') {
          return { data: { leader: node, id: await ask(node, { ask: 'begin', actor }) } };
        }
        if (step === 'read') {
          const { bytes, ...data } = await ask<BackupPart>(leader, {
            ask: 'read',
            id,
            offset: Number(flags.offset),
          });
          return { data, attachment: new Attachment(bytes) };
        }
        if (step !== 'cancel') {
          throw new BrokerError('bad-usage', "the file is written by 'warrenctl backup'; run that");
        }
        await ask(leader, { ask: 'cancel', id });
        return {};
      },
    },
  };
}
