import { AsyncLocalStorage } from 'node:async_hooks';
import { createRequire } from 'node:module';

const storage = new AsyncLocalStorage();
const load = () => createRequire(import.meta.url)('beanpost');
const { createApp, MessageDriven, queue } = storage.run('a web request', load);
const jobs = queue('jobs');

class Job {
  onMessage() {
    return storage.getStore() ?? 'nothing';
  }
}

const app = createApp({ provider: 'memory:', beans: [MessageDriven(jobs)(Job)], logger: false });
await app.start();
console.log(`inherited ${await app.request(jobs, 1)}`);
await app.stop();
