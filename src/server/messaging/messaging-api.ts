import { Hono } from 'hono';
import type { z } from 'zod';
import { type RawSendOptions, rawSendOptions } from '../../admin/admin-options.js';
import { acceptBody, labelFor } from '../../admin/given-body.js';
import { destinationName } from '../../core/destination.js';
import { detached } from '../../core/detached.js';
import { duration, formatDuration, positiveDuration } from '../../core/duration.js';
import { BeanpostError, BusinessError } from '../../core/errors.js';
import { type EncodedBody, payloadBytes } from '../../core/message.js';
import { headerText, oneOf, optionsOf, parseOptions } from '../../core/options.js';
import type { Outgoing } from '../../provider/provider.js';
import { selectorOption } from '../../selector/selector.js';
import type { Messaging } from '../../session/messaging.js';
import type { Received } from '../../session/received.js';
import { requestOptions } from '../../session/send-options.js';
import { commitWith } from '../../transaction/receipt.js';
import type { Call, Env } from '../answers.js';
import { Caller } from '../caller.js';
import { badRequest } from '../requests.js';
import type { Served } from '../served.js';
import { Allowance } from './allowance.js';
import { leaseResponse, replyResponse } from './answered.js';
import { findOrMake, referenceFor, wantedBy } from './destinations.js';
import { bodyIn, optionsInQuery } from './given.js';
import { Leases } from './leases.js';
import { rawRequest } from './raw-request.js';

type Answer = (c: Call, name: string, readBody: () => Promise<EncodedBody>) => Promise<Response>;

const MiB = 1024 * 1024;
const MINUTE = 60_000;
const LONGEST_WAIT = 10 * MINUTE;
const LONGEST_LEASE = 12 * 60 * MINUTE;
/** Of the text that a caller gives as the cause of a failure, in bytes. */
const LONGEST_CAUSE = 4_096;

function upTo(most: number, schema: z.ZodType<number, unknown>): z.ZodType<number, unknown> {
  return schema.refine((time) => time <= most, { error: `must be ${formatDuration(most)} at most` });
}

const { contentType: _, ...sendShape } = rawSendOptions.shape;
const { signal: __, ...requestShape } = requestOptions.shape;
const lease = upTo(LONGEST_LEASE, positiveDuration).default(MINUTE);
const answerTimeout = upTo(LONGEST_WAIT, positiveDuration).default(30_000);

const sendQuery = optionsOf({
  ...sendShape,
  replyTo: destinationName.optional(),
  kind: oneOf('queue', 'topic').optional(),
});
const requestQuery = optionsOf({ ...requestShape, timeout: answerTimeout });
const receiveQuery = optionsOf({
  timeout: upTo(LONGEST_WAIT, duration).default(20_000),
  lease,
  selector: selectorOption,
  subscription: destinationName.optional(),
});
const extendQuery = optionsOf({ lease });
const failureQuery = optionsOf({ code: headerText.optional(), timeout: answerTimeout });
const acknowledgeQuery = optionsOf({ timeout: answerTimeout });

/** Sending, requesting and receiving, for programs in any language. docs/http-messaging.md describes the calls. */
export function createMessagingApi(served: Served): Hono<Env> {
  const api = new Hono<Env>();
  // Half of the server's sockets at most, so that those who wait cannot keep out those who would answer them.
  const waits = new Allowance('QUOTA_EXCEEDED', 'calls waiting', 256, 512);
  const uploads = new Allowance('QUOTA_EXCEEDED', 'bytes in calls under way', 256 * MiB, 512 * MiB);
  let made: Leases | undefined;
  const leases = (): Leases => {
    made ??= new Leases(served.messaging());
    return made;
  };
  const accepting = (): Messaging => {
    const messaging = served.messaging();
    if (messaging.isStopping) throw new BeanpostError('STOPPED', 'The app is stopping.');
    return messaging;
  };
  const post = (path: string, answer: Answer): void => {
    api.post(path, async (c) => {
      const user = c.get('user');
      let reserved = 0;
      const reserve = (size: number): void => {
        uploads.check(user);
        uploads.add(user, size);
        reserved += size;
      };
      try {
        // A host server's middleware may have begun a transaction, which no call of ours belongs to.
        return await detached(() => answer(c, c.req.param('name') as string, () => bodyIn(c, reserve)));
      } finally {
        uploads.add(user, -reserved);
      }
    });
  };
  const fail = (path: string, errorOf: (cause: string, code: string | undefined) => Error): void =>
    post(path, async (c, receipt, readBody) => {
      const { code, timeout } = queryIn(c, failureQuery);
      leases().find(c.get('user'), receipt);
      const cause = payloadBytes((await readBody()).payload).toString('utf8', 0, LONGEST_CAUSE);
      // Our stack would say nothing of the caller's failure.
      const error = Object.assign(errorOf(cause.trim() || `"${c.get('user').name}" gave no cause`, code), {
        stack: undefined,
      });
      await leases().settle(c.get('user'), receipt, timeout, async (received) => {
        if (await received.fail(error)) return;
        throw new BeanpostError('DELIVERY_LOST', 'The broker has taken the message back, and delivers it again.');
      });
      return c.json({});
    });

  post('/destinations/:name/messages', async (c, name, readBody) => {
    const caller = await Caller.of(c, served);
    caller.requireSend(name);
    const { kind, replyTo, ...options } = queryIn(c, sendQuery);
    if (replyTo !== undefined) caller.requireReplyAddress(replyTo);
    const { payload, contentType } = await readBody();
    const id = await caller.admin.send(await referenceFor(caller, name, kind), payload, {
      ...(options as RawSendOptions),
      contentType,
      replyTo: replyTo === undefined ? undefined : await referenceFor(caller, replyTo, undefined),
    });
    served.log.debug({ user: caller.user.name, target: name, messageId: id }, 'a message was sent over HTTP');
    return c.json({ id });
  });

  post('/destinations/:name/request', async (c, name, readBody) => {
    const caller = await Caller.of(c, served);
    caller.requireSend(name);
    const options = { ...queryIn(c, requestQuery), signal: c.req.raw.signal };
    return waits.during(caller.user, async () => {
      const body = await readBody();
      const found = await findOrMake(caller, name, undefined);
      return replyResponse(await rawRequest(accepting(), found, body, options));
    });
  });

  post('/destinations/:name/receive', async (c, name, readBody) => {
    const caller = await Caller.of(c, served);
    const { user } = caller;
    caller.require('receive', name);
    const { timeout, lease: length, ...reading } = queryIn(c, receiveQuery);
    // A selector in the body would be ignored, and the caller would get any message.
    if ((await readBody()).payload.length > 0) throw badRequest('it takes no body; its options go in the query');
    const wanted = await wantedBy(caller, name, reading);
    accepting();
    const taken = await waits.during(user, () => leases().take(user, wanted, timeout, length, c.req.raw.signal));
    return taken ? leaseResponse(taken) : c.body(null, 204);
  });

  post('/receipts/:name/acknowledge', async (c, receipt, readBody) => {
    const { timeout } = queryIn(c, acknowledgeQuery);
    const { received } = leases().find(c.get('user'), receipt);
    const replies = repliesTo(received, await readBody());
    const { provider } = received;
    await leases().settle(c.get('user'), receipt, timeout, () =>
      commitWith([received], provider, (acknowledgements) => provider.commit(replies, acknowledgements)),
    );
    return c.json({});
  });
  fail('/receipts/:name/retry', (cause, code) => Object.assign(new Error(cause), { code }));
  fail('/receipts/:name/reject', (cause, code) => new BusinessError(cause, { code }));
  post('/receipts/:name/extend', async (c, receipt) => {
    const { leaseEnds } = leases().extend(c.get('user'), receipt, queryIn(c, extendQuery).lease);
    return c.json({ leaseEnds });
  });
  return api;
}

function queryIn<T>(c: Call, schema: z.ZodType<T>): T {
  return parseOptions('The request', schema, optionsInQuery(c));
}

/** The body is what a bean's return value is: the reply, if the message asks for one. */
function repliesTo({ intake, delivery: { envelope } }: Received, { payload, contentType }: EncodedBody): Outgoing[] {
  const { settler, target } = intake;
  if (payload.length === 0) return [settler.replyTo(envelope, undefined) ?? []].flat();
  if (envelope.replyTo === undefined || envelope.failure) return [];
  const format = { ...target.definition, body: target.definition.reply };
  return [
    settler.reply(envelope, acceptBody(format, { payload, contentType: contentType ?? labelFor(format, payload) })),
  ];
}
