#!/usr/bin/env node
import { Option } from 'commander';
import type { CommandResult } from '../contracts/commands.js';
import { askNode } from '../host/control.js';
import { printable } from '../host/logger.js';
import { BrokerError } from '../model/errors.js';
import { createProgram, type NodeFlags, run } from './program.js';
import { settle } from './settings.js';

interface Flags extends NodeFlags {
  readonly quiet?: boolean;
  readonly silent?: boolean;
  readonly tableHeaders: boolean;
  readonly formatter: 'table' | 'json';
}

const cell = (value: unknown): string =>
  printable(
    typeof value === 'object' && value !== null ? JSON.stringify(value) : String(value ?? ''),
  );

function lines({ banner, columns, rows, text, data }: CommandResult, flags: Flags): string[] {
  if (flags.formatter === 'json') return [JSON.stringify(data ?? rows ?? { result: 'ok' })];
  const { quiet, silent, tableHeaders } = flags;
  const table = (rows ?? []).map((row) => columns?.map((column) => cell(row[column])).join('\t'));
  const header = table.length > 0 && tableHeaders && !silent ? columns?.join('\t') : undefined;
  const preamble = quiet || silent || banner === undefined ? undefined : printable(banner);
  return [preamble, header, ...table, text].filter((line) => line !== undefined);
}

const program = createProgram('warrenctl', "Runs a command in a node; 'help' lists its commands.")
  .argument('[command...]')
  .option('-c, --config <file>', "the node's config, if that names its data directory")
  .option('-q, --quiet', 'leave out the banner')
  .option('-s, --silent', 'leave out the banner and the table headers')
  .option('--no-table-headers', 'leave out the table headers')
  .addOption(new Option('--formatter <name>').choices(['table', 'json']).default('table'))
  .allowUnknownOption()
  .action(async (argv: string[], flags: Flags) => {
    const { data } = await settle(flags);
    const answer = await askNode<CommandResult>(data, { ask: 'command', argv });
    if (!answer) throw new BrokerError('unavailable', `no node is running in ${data}`);
    for (const line of lines(answer.result ?? {}, flags)) console.log(line);
  });

await run(program);
