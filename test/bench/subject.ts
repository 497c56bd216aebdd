import { z } from 'zod';

export const CONCURRENCY = 100;

export const Order = z.object({
  id: z.int(),
  customerId: z.string(),
  status: z.enum(['new', 'paid']),
  total: z.number(),
  note: z.string(),
  lines: z.array(z.object({ sku: z.string(), quantity: z.int() })),
});
export type Order = z.infer<typeof Order>;

/** About 200 bytes as JSON. */
export function order(id: number): Order {
  return {
    id,
    customerId: `customer-${id % 1000}`,
    status: 'new',
    total: 129.5,
    note: 'Leave the parcel at the side door.',
    lines: [
      { sku: 'chair-0417', quantity: 2 },
      { sku: 'lamp-0093', quantity: 1 },
    ],
  };
}

export type Handling = 'acknowledge' | 'forward' | 'reply';

/** One library, with an empty input and output queue. Every subject validates each body at the send and on receipt. */
export interface Subject {
  /** Resolves once the message is durable. */
  send(body: Order): Promise<unknown>;
  /** Stores a backlog, in whatever way is quickest. It is not timed. */
  fill(bodies: Order[]): Promise<unknown>;
  consume(handling: Handling, onHandled: (body: Order) => void): Promise<void>;
  /** Absent if the library has no replies. */
  request?(body: Order): Promise<Order>;
  /** Messages in the input queue that are not yet acknowledged. */
  unsettled(): Promise<number>;
  forwarded(): Promise<number>;
  close(): Promise<void>;
}

/** `address` is that of the subject's server, or an empty folder if it needs none. `name` is new for each call. */
export type OpenSubject = (address: string, name: string) => Promise<Subject>;

export async function loadSubject(name: string): Promise<OpenSubject> {
  return (await import(`./subjects/${name}.js`)).default;
}
