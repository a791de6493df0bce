#!/usr/bin/env node
import { addBrokerCommands } from './broker-commands.js';
import { createProgram, run } from './program.js';

const program = createProgram('warren', 'Runs, checks and builds WarrenMQ brokers.');
addBrokerCommands(program);

await run(program);
