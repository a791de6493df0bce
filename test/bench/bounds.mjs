// What the worst clients cost a broker with default settings: its growth in resident memory, and the
// longest that another client waits. It fails if a step passes a bound, or if a message is nacked.
// Each file in bounds/ exports jobs, as `async (steps, share) => {}`.
//
//   npm run bench -- bounds [JOB...] [--share 10] [--port-offset N]
import { readdirSync } from 'node:fs';
import { Steps } from './steps.mjs';

const steps = new Steps();
const jobs = {};
for (const file of readdirSync(new URL('bounds', import.meta.url))) {
  for (const [name, job] of Object.entries(await import(`./bounds/${file}`))) {
    jobs[name] = (share) => job(steps, share);
  }
}
await steps.run(jobs);
process.exit();
