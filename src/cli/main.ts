#!/usr/bin/env node
import { reportFault } from './faults.js';
import { outputLost } from './output.js';
import { createProgram } from './program.js';

process.stderr.on('error', () => {});
const program = createProgram();
const thrown: unknown[] = [];
await program.parseAsync().catch((error: unknown) => thrown.push(error));
await new Promise((flushed) => process.stdout.write('', () => setImmediate(flushed)));
const [fault = outputLost.reason] = thrown;
// A reader that has seen enough, such as `head`, closes the pipe.
const isFine = fault === undefined || (fault as NodeJS.ErrnoException | null)?.code === 'EPIPE';
const code = isFine ? 0 : reportFault(fault, process.argv.includes('--json'));
// An app's module may have opened connections of its own, which would keep the process alive.
if (code !== 0 || program.args[0] !== 'run') process.exit(code);
