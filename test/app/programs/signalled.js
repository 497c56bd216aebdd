import { createApp, MessageDriven, queue } from 'beanpost';

const [folder, signal, otherHandle] = process.argv.slice(2);
const jobs = queue('jobs');

class Job {
  async onMessage(_, ctx) {
    // The app hears the signal first, so the handler ends only once stopping has begun.
    const signalled = new Promise((resolve) => process.once(signal, resolve));
    console.log('handling');
    await signalled;
    ctx.send(queue('done'), 'finished');
  }

  preDestroy() {
    console.log('destroyed');
  }
}

if (otherHandle) setInterval(() => {}, 1000);
const beans = [MessageDriven(jobs)(Job)];
const app = createApp({ provider: `file:${folder}`, beans, logger: false, stopOnSignals: true });
await app.start();
await app.send(jobs, 'work');
