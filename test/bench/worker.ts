// A consumer in a process of its own: worker.ts <subject> <address> <name> <count>
import { loadSubject } from './subject.js';
import { consume } from './workloads.js';

const [subjectName = '', address = '', name = '', count] = process.argv.slice(2);
const subject = await (await loadSubject(subjectName))(address, name);
const finished = await consume(subject, 'acknowledge', Number(count));
process.send?.('ready');
await finished();
process.send?.('finished');
