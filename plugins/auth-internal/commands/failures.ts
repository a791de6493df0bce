import type { CommandResult, UserOperations } from 'warrenmq';

// The statuses of sysexits.h, as `rabbitmqctl` uses them.
export const DATA_ERROR = 65;
export const NO_USER = 67;
export const SOFTWARE = 70;

export function noSuchUser(name: string): CommandResult {
  return { failure: { status: NO_USER, reason: `User ${name} does not exist` } };
}

/** Changes something about a user, who must exist. */
export async function forUser(
  users: UserOperations,
  name: string,
  banner: string,
  change: () => Promise<unknown>,
): Promise<CommandResult> {
  if (!users.get(name)) return { banner, ...noSuchUser(name) };
  await change();
  return { banner };
}
