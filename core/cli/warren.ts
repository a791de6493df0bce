#!/usr/bin/env node
import { Argument } from 'commander';
import { addBrokerCommands } from './broker-commands.js';
import { buildBroker } from './build.js';
import { createProgram, run } from './program.js';
import { scaffoldExchangeType } from './scaffold.js';

const program = createProgram('warren', 'Runs, checks and builds WarrenMQ brokers.');
addBrokerCommands(program);

program
  .command('build')
  .description("bundle the kernel and a config's plugins into one file")
  .requiredOption('-c, --config <file>', 'the config, which becomes part of the file')
  .requiredOption('-o, --out <file>', 'the file to write, such as broker.mjs')
  .action(({ config, out }: { config: string; out: string }) => buildBroker(config, out));

program
  .command('new')
  .description('write a plugin package, with a passing test, to ./NAME')
  .addArgument(new Argument('<kind>').choices(['exchange-type']))
  .argument('<name>')
  .action((_kind: string, name: string) => scaffoldExchangeType(name));

await run(program);
