import { start } from './common.js';

await start({ http: { port: 0, broker: true } });
