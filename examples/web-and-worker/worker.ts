import { type Body, BusinessError, createApp, MessageDriven } from 'beanpost';
import { quotes, signups } from './destinations.js';

@MessageDriven(signups)
class Welcome {
  onMessage({ email }: Body<typeof signups>) {
    console.log(`worker: welcomed ${email}`);
    process.send?.(email);
  }
}

@MessageDriven(quotes, { concurrency: 4 })
class Quote {
  onMessage({ seats }: Body<typeof quotes>) {
    if (seats > 100) throw new BusinessError('more than 100 seats are sold by contract');
    return { cents: seats * 900 };
  }
}

// Nothing here knows that the broker is in another process: BEANPOST_URL is its ws:// address.
const app = createApp({ beans: [Welcome, Quote], logger: false });
await app.start();

process.once('disconnect', () => void app.stop());
