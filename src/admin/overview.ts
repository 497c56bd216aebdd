import { setTimeout } from 'node:timers/promises';
import type { Clock } from '../core/clock.js';
import { errorPolicy, expirationPolicy, isTemporaryName, withoutParkingSuffix } from '../core/destination-spec.js';
import { hasCode } from '../core/errors.js';
import type { Pause } from '../provider/pauses.js';
import type { Health, Provider, Stats, Storage } from '../provider/provider.js';
import type { Link, Place } from '../session/link.js';
import type { AdminTarget } from './target.js';

export interface DestinationStats extends Stats {
  /** Milliseconds since its oldest message was sent, if it has one and the provider can tell. */
  readonly oldestAge: number | undefined;
  readonly paused: readonly Pause[];
}

export interface DestinationSummary extends DestinationStats, Place {
  /** It is an error or expiration destination. */
  readonly isParking: boolean;
}

export interface DestinationStatus extends DestinationSummary {
  /** Messages per second, over the last few seconds. */
  readonly rates: { readonly in: number; readonly out: number };
}

export interface ProviderStatus extends Health {
  /** For `admin.on()`. */
  readonly name: string;
  readonly kind: string;
  /** Where looking at messages takes them for a moment, how many a look can reach. */
  readonly reach: number | undefined;
  readonly storage: Storage | undefined;
}

interface Sample {
  readonly time: number;
  readonly stats: ReadonlyMap<string, Stats>;
}

const FIRST_SPAN = 250;
const SHORTEST_SPAN = 1_000;
const LONGEST_SPAN = 30_000;
/** Asking RabbitMQ for a queue that is not there puts an error in its log, so that is done only so often. */
const ABSENCE_LIFE = 30_000;

export async function detailsOf(
  { admin, pauses }: Provider,
  name: string,
  stats: Stats,
  now: number,
): Promise<DestinationStats> {
  const queues = stats.kind === 'topic' ? stats.subscriptions : [name];
  // One that has just been deleted has no oldest message.
  const asking =
    stats.current + stats.pending > 0 ? queues.map((queue) => admin.oldest(queue).catch(() => undefined)) : [];
  const oldest = (await Promise.all(asking)).reduce(
    (least, time) => Math.min(least ?? Number.POSITIVE_INFINITY, time ?? Number.POSITIVE_INFINITY),
    undefined,
  );
  const oldestAge = Number.isFinite(oldest) ? Math.max(now - (oldest as number), 0) : undefined;
  return { ...stats, oldestAge, paused: pauses.of(name) };
}

export async function providerStatus({ name, provider, isOpen }: Link): Promise<ProviderStatus> {
  const { kind, reach } = provider.admin;
  return { name, kind, reach, ...provider.health(), storage: isOpen ? await provider.admin.storage() : undefined };
}

/** Lists an app's destinations. Rates come from comparing two listings, so nothing is measured while nobody asks. */
export class Overview {
  private readonly absentUntil = new Map<string, number>();
  private samples: readonly [older: Sample, newer: Sample] | undefined;

  constructor(
    private readonly targets: () => AdminTarget[],
    /** Where beans park what fails. */
    private readonly errorDestinations: () => Place[],
    private readonly clock: Clock,
  ) {}

  /** A provider that cannot be reached adds none. */
  async summaries(): Promise<DestinationSummary[]> {
    const reachable = this.targets().filter(({ link }) => link.isOpen && link.provider.health().connection !== 'down');
    const lists = await Promise.all(reachable.map((target) => this.summariesOn(target)));
    return lists.flat().sort((a, b) => (a.name < b.name ? -1 : Number(a.name > b.name)));
  }

  async statuses(): Promise<DestinationStatus[]> {
    if (!this.samples || this.clock.elapsed() - this.samples[1].time > LONGEST_SPAN) {
      const first = this.sampleOf(await this.summaries());
      this.samples = [first, first];
    }
    await setTimeout(Math.max(this.samples[0].time + FIRST_SPAN - this.clock.elapsed(), 0));
    const summaries = await this.summaries();
    const latest = this.sampleOf(summaries);
    if (latest.time - this.samples[1].time >= SHORTEST_SPAN) this.samples = [this.samples[1], latest];
    const [{ time, stats }] = this.samples;
    return summaries.map((each) => ({ ...each, rates: ratesOf(stats.get(keyOf(each)), each, latest.time - time) }));
  }

  private sampleOf(summaries: readonly DestinationSummary[]): Sample {
    return { time: this.clock.elapsed(), stats: new Map(summaries.map((each) => [keyOf(each), each])) };
  }

  private async summariesOn({ link, definitions }: AdminTarget): Promise<DestinationSummary[]> {
    const { provider } = link;
    const policies = [...definitions.values()].flatMap(({ spec, errorsTo }) => [
      errorPolicy(spec, errorsTo),
      expirationPolicy(spec),
    ]);
    const parking = new Set([
      ...policies.flatMap((policy) => (typeof policy === 'string' ? [] : policy.name)),
      ...this.errorDestinations().flatMap((place) => (place.provider === link.name ? place.name : [])),
    ]);
    const listed = new Set(await provider.admin.list());
    const expired = [...listed].filter((name) => definitions.has(name)).map((name) => `${name}.expired`);
    const summarize = async (name: string): Promise<DestinationSummary[]> => {
      const place = link.placeOf(name);
      const now = this.clock.elapsed();
      if (isTemporaryName(name) || name.startsWith('beanpost.notes.')) return [];
      if (!listed.has(name) && (this.absentUntil.get(keyOf(place)) ?? 0) > now) return [];
      const stats = await provider.admin.stats(name).catch(unlessForbidden);
      if (!stats && !listed.has(name)) this.absentUntil.set(keyOf(place), now + ABSENCE_LIFE);
      if (!stats) return [];
      const isParking = parking.has(name) || name !== withoutParkingSuffix(name);
      return [{ ...place, ...(await detailsOf(provider, name, stats, this.clock.now())), isParking }];
    };
    return (await Promise.all([...new Set([...listed, ...parking, ...expired])].map(summarize))).flat();
  }
}

function unlessForbidden(error: unknown): undefined {
  if (!hasCode(error, 'ACCESS_REFUSED')) throw error;
}

function keyOf({ provider, name }: Place): string {
  return `${provider}\n${name}`;
}

/** Where other processes consume too, a fall in depth shows as a fall in `total`, and is counted as leaving. */
function ratesOf(before: Stats | undefined, now: Stats, span: number): DestinationStatus['rates'] {
  const perSecond = (count: number): number => Math.round((Math.max(count, 0) * 100_000) / span) / 100;
  const arrived = Math.max(now.total - (before ?? now).total, 0);
  const growth = now.current + now.pending - (before ?? now).current - (before ?? now).pending;
  return { in: perSecond(arrived), out: now.kind === 'topic' ? perSecond(arrived) : perSecond(arrived - growth) };
}
