// The built-in broker, served from a process of its own: server.ts <folder> <port>
import { createApp } from '../../dist/index.js';

const [folder, port] = process.argv.slice(2);
const http = { port: Number(port), broker: true };
await createApp({ provider: `file:${folder}`, http, logger: false, stopOnSignals: true }).start();
console.log('ready');
