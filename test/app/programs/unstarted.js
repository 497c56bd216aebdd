import { createApp, MessageDriven, queue } from 'beanpost';

const [provider, ending] = process.argv.slice(2);

class Slow {
  postConstruct() {
    if (ending === 'stop') void app.stop();
    return ending === 'request' ? undefined : new Promise(() => {});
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
const app = createApp({ provider, beans, logger: false, stopOnSignals: true });
await app.start().catch((error) => console.log(error.message));
if (ending === 'request') {
  app.request(queue('unread'), 1, { timeout: '1h' }).catch((error) => console.log(error.code));
  await app.request(queue('Slow'), 1);
}
await app.stop();
await app.stop();
const timers = process.getActiveResourcesInfo().filter((resource) => resource === 'Timeout');
console.log(`${timers.length} timers, ${process.listenerCount('SIGTERM')} listeners`);
