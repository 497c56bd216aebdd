import { backoffDelay, RECOVERY_BACKOFF } from '../../../core/backoff.js';
import type { Clock } from '../../../core/clock.js';
import { BeanpostError } from '../../../core/errors.js';
import { describeError } from '../../../core/failure.js';
import { lockKey } from '../../../core/sql.js';
import type { StoreAddress } from './address.js';
import { Connection } from './connection.js';
import { beginEpoch, type StoreState } from './tables.js';

/** Long enough for a process that is being replaced to finish exiting. */
const LOCK_WAIT = 1_000;
export const LOCK_POLL = 250;
/** After an outage of the server, a standby leaves the owner this long to come back first. */
const OWNERS_HEAD_START = 2 * RECOVERY_BACKOFF.maxDelay;

/** It asks rather than waits, since a waiting statement keeps the server from clearing away the owner's dead rows. */
export async function tryLock(connection: Connection, { schema }: StoreAddress): Promise<boolean> {
  const [isTaken] = await connection.firstRow(`SELECT pg_try_advisory_lock(${lockKey(`store ${schema}`)})`);
  return isTaken === 't';
}

/** Resolves to a session that holds the lock in a new epoch. Aborting `signal` drops it, at that time or later. */
export async function takeLock(
  address: StoreAddress,
  clock: Clock,
  signal: AbortSignal,
  onStandby: () => void,
): Promise<[Connection, StoreState]> {
  let connection = await connect(address, clock, signal);
  for (let waited = 0; waited <= LOCK_WAIT; waited += LOCK_POLL) {
    try {
      if (await tryLock(connection, address)) return [connection, await beginEpoch(connection, address)];
    } catch (error) {
      if (!connection.hasEnded || signal.aborted) throw error;
      if (address.standby) break;
      throw unreachable(address, error);
    }
    await pause(clock, LOCK_POLL, signal);
  }
  if (!address.standby) {
    throw new BeanpostError(
      'STORE_LOCKED',
      `The store at ${address.name} is in use by another app. To share it, run "beanpost serve" and give this one provider: 'ws://127.0.0.1:7070'. Else stop that app, give this one its own "schema" in the URL, or add "standby=true" to wait for its turn.`,
    );
  }
  onStandby();
  for (let failures = 0; ; ) {
    try {
      if (connection.hasEnded) {
        connection = await connect(address, clock, signal);
        await pause(clock, OWNERS_HEAD_START, signal);
      }
      if (await tryLock(connection, address)) return [connection, await beginEpoch(connection, address)];
      failures = 0;
    } catch (error) {
      if (!connection.hasEnded) throw error;
      failures++;
    }
    await pause(clock, failures > 0 ? backoffDelay(RECOVERY_BACKOFF, failures) : LOCK_POLL, signal);
  }
}

async function connect(address: StoreAddress, clock: Clock, signal: AbortSignal): Promise<Connection> {
  try {
    return await Connection.open(address, clock, signal);
  } catch (error) {
    throw error instanceof BeanpostError ? error : unreachable(address, error);
  }
}

function unreachable({ name }: StoreAddress, error: unknown): BeanpostError {
  const { message, code } = describeError(error);
  return new BeanpostError(
    'CONNECTION_FAILED',
    `Could not connect to ${name} (${message || code}). Check that PostgreSQL 14 or later is running, and the address and credentials.`,
  );
}

/** Rejects as soon as `signal` is aborted. */
export function pause(clock: Clock, delay: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const abort = (): void => {
      timer.cancel();
      reject(signal.reason);
    };
    const timer = clock.after(delay, () => {
      signal.removeEventListener('abort', abort);
      resolve();
    });
    signal.addEventListener('abort', abort);
  });
}
