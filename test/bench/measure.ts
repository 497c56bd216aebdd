// One measurement, in a process of its own: measure.ts <subject> <address> <workload> <seconds>
import { randomUUID } from 'node:crypto';
import { loadSubject } from './subject.js';
import { type Workload, workloads } from './workloads.js';

const [subjectName = '', address = '', workloadName = '', seconds] = process.argv.slice(2);
const open = await loadSubject(subjectName);
const workload = workloads[workloadName] as Workload;

async function run(count: number) {
  const name = `bench-${randomUUID()}`;
  const subject = await open(address, name);
  try {
    return await workload.run(subject, count, [subjectName, address, name]);
  } finally {
    await subject.close();
  }
}

// The first runs warm the code up, and find how many messages this subject needs to fill the time.
let count = 500;
let warmUp = await run(count);
while (warmUp.seconds < 0.7) {
  count = Math.ceil(count * Math.min(1 / warmUp.seconds, 8));
  warmUp = await run(count);
}
count = Math.ceil((count / warmUp.seconds) * Number(seconds));
const figures = await run(count);
console.log(JSON.stringify({ ...figures, memory: process.resourceUsage().maxRSS / 1024, count }));
