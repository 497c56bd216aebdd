import { postgres } from 'beanpost/postgres';
import pg from 'pg';
import { settings } from './witness.js';

const pools = [];

function resourceOn(connectionString, options) {
  // An idle connection that is cut is the pool's to replace.
  const pool = new pg.Pool({ connectionString, max: 6 }).on('error', () => {});
  pools.push(pool);
  return postgres(pool, options);
}

const [east, west] = settings.databases;
export const withOutbox = resourceOn(east, { pollInterval: '500ms' });
export const withTwoPhases = settings.hasTwoPhases
  ? [east, west].map((url) => resourceOn(url, { twoPhase: true }))
  : [];

export const endPools = () => Promise.all(pools.map((pool) => pool.end()));
