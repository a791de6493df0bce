// The routes that RabbitMQ lacks.

import {
  BrokerError,
  type JsonObject,
  mapPaced,
  type ParameterOperations,
  type PluginContext,
  parseInput,
  redacted,
} from 'warrenmq';
import * as z from 'zod';
import type { Routes } from '../http/api.js';
import { badRequest } from '../http/errors.js';

const switchRequest = z.object({ enabled: z.boolean() });
const commandLine = z.object({ argv: z.array(z.string()) });

interface Failure {
  readonly plugin: string | undefined;
  readonly error: string | null | undefined;
}

async function failingParameters(parameters: ParameterOperations): Promise<Failure[]> {
  const rows = await parameters.withStatus(parameters.list());
  return rows
    .filter(({ state }) => state === 'failed')
    .map(({ vhost, component, name, error }) => {
      return { plugin: parameters.ownerOf(component), vhost, component, name, error };
    });
}

/** How many of the failures are one plugin's, and the first of those. */
function summary(failures: readonly Failure[], plugin: string): JsonObject | undefined {
  const own = failures.filter((one) => one.plugin === plugin);
  if (!own[0]) return undefined;
  const { plugin: _, error, ...first } = own[0];
  return { count: own.length, first: { ...first, error: redacted(error) } };
}

export function hostRoutes(routes: Routes, ctx: PluginContext): void {
  const { host, pages, log } = ctx;
  routes.add('GET /pages', 'management', ({ caller }) => {
    const all = pages.names().map((name) => ({ name, ...pages.get(name)! }));
    return all.filter(({ tag }) => caller.is(tag));
  });

  routes.add('GET /plugins', 'administrator', async () => {
    const parameters = await failingParameters(ctx.operations.parameters);
    const jobs = await host.failingJobs();
    return mapPaced(await host.plugins(), async ({ name, enabled, running, fixed, faults }) => {
      const description = (await host.describePlugin(name)) ?? '';
      return {
        name,
        description,
        enabled,
        running,
        fixed,
        faults,
        failing_parameters: summary(parameters, name),
        failing_jobs: summary(jobs, name),
      };
    });
  });

  routes.add('PUT /plugins/:name', 'administrator', async (call) => {
    const name = call.param('name');
    const { enabled } = await parseInput(switchRequest, call.body, 'the request');
    if (!enabled && /^(rabbitmq_)?management$/i.test(name)) {
      throw badRequest("nothing could enable 'management' again from here; use warren-plugins");
    }
    log.info({ user: call.caller.user.name, name, enabled }, 'a plugin is switched over HTTP');
    return host.switchPlugin(name, enabled, call.actor);
  });

  routes.add(
    'POST /commands',
    'administrator',
    async (call) => {
      const { argv } = await parseInput(commandLine, call.body, 'the request');
      try {
        return (await host.command(argv, call.actor)) ?? {};
      } catch (thrown) {
        // The code decides the exit status of warrenctl.
        const { code, message } = BrokerError.from(thrown);
        call.reply.code(code === 'internal' ? 500 : 400);
        return { error: code, reason: message };
      }
    },
    'large',
  );
}
