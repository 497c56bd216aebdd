import { bridge, createApp, queue } from 'beanpost';

const [here, there] = [queue('here'), queue('there', { provider: process.argv[2] })];
const bridges = [bridge({ from: here, to: there }), bridge({ from: there, to: queue('back') })];
const app = createApp({ provider: 'memory:', logger: false, bridges });
await app.start();
await app.send(here, 'waits');
console.log(app.health().status);
await app.stop({ timeout: '1h' });
await new Promise(setImmediate);
console.log(process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout').length, 'timers');
