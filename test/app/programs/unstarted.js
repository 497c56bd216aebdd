import { createApp, MessageDriven, queue } from 'beanpost';

const [folder, ending] = process.argv.slice(2);

class Slow {
  postConstruct() {
    if (ending === 'stop') void app.stop();
    return new Promise(() => {});
  }

  onMessage() {}
}

class Broken {
  async postConstruct() {
    if (ending === 'failure') throw new Error('no database');
  }

  onMessage() {}
}

const beans = [Slow, Broken].map((bean) => MessageDriven(queue(bean.name))(bean));
const app = createApp({ provider: `file:${folder}`, beans, logger: false, stopOnSignals: true });
await app.start().catch((error) => console.log(error.message));
await app.stop();
await app.stop();
const timers = process.getActiveResourcesInfo().filter((resource) => resource === 'Timeout');
console.log(`${timers.length} timers, ${process.listenerCount('SIGTERM')} listeners`);
