#!/usr/bin/env node
import { reportFault } from './faults.js';
import { outputLost } from './output.js';
import { createProgram } from './program.js';

const report = (error: unknown): number => reportFault(error, process.argv.includes('--json'));

process.stderr.on('error', () => {});
const program = createProgram();
let code = await program.parseAsync().then(() => 0, report);
await new Promise((flushed) => process.stdout.write('', () => setImmediate(flushed)));
if (code === 0 && outputLost.aborted) code = report(outputLost.reason);
// An app's module may have opened connections of its own, which would keep the process alive.
if (code !== 0 || !['run', 'serve'].includes(program.args[0] ?? '')) process.exit(code);
