import { builtIn, rabbitmq } from 'beanpost';
import { settings } from '../../crash/programs/common.js';

export { bean, die, note, settings } from '../../crash/programs/common.js';

/** The broker of `settings`, with each of its commits passed through `around`. */
export function providerWith(around) {
  const { amqp, folder, store = `file:${folder}` } = settings;
  const provider = amqp ? rabbitmq({ urls: amqp }) : builtIn({ store });
  const commit = provider.commit.bind(provider);
  provider.commit = (...args) => around(commit, ...args);
  return provider;
}
