import { ConfirmLane, type LaneParts } from './confirm-lane.js';
import { Backlog, type Parcel, type Shipment } from './shipment.js';
import type { Site } from './site.js';

/** The pool of confirm channels. */
export class Publisher {
  private readonly lanes: ConfirmLane[];
  /**
   * A unit's messages are published one at a time. Otherwise one that is refused, or unconfirmed when the connection
   * drops, would be stored after those that followed it.
   */
  private readonly units = new Map<string, Backlog | undefined>();
  private unfinished = 0;
  private onIdle: (() => void) | undefined;

  constructor(
    channels: number,
    private readonly parts: Omit<LaneParts, 'finished'>,
  ) {
    const laneParts: LaneParts = { ...parts, finished: (parcel) => this.finished(parcel) };
    this.lanes = Array.from({ length: channels }, () => new ConfirmLane(laneParts));
  }

  ship(shipment: Shipment): void {
    this.unfinished += shipment.parcels.length;
    for (const parcel of shipment.parcels) {
      const { unit } = parcel;
      if (unit !== undefined && this.units.has(unit)) {
        const followers = this.units.get(unit) ?? new Backlog();
        this.unfinished -= followers.sweep().length;
        followers.push(parcel);
        this.units.set(unit, followers);
        shipment.watch(this.parts.clock, this.parts.obstacle);
        continue;
      }
      if (unit !== undefined) this.units.set(unit, undefined);
      this.laneOf(parcel).add(parcel);
    }
  }

  async prefill(site: Site): Promise<void> {
    await Promise.all(this.lanes.map((lane) => lane.open(site)));
  }

  /** After a connection is made or unblocked. */
  resume(): void {
    for (const lane of this.lanes) lane.pump();
  }

  idle(): Promise<void> {
    return new Promise((resolve) => {
      this.onIdle = resolve;
      if (this.unfinished === 0) resolve();
    });
  }

  close(): void {
    const why = 'the provider was closed first';
    for (const followers of this.units.values()) for (const { shipment } of followers ?? []) shipment.giveUp(why);
    for (const lane of this.lanes) lane.close(why);
  }

  private finished({ unit }: Parcel): void {
    if (--this.unfinished === 0) this.onIdle?.();
    if (unit === undefined) return;
    const next = this.units.get(unit)?.shift();
    if (next) this.laneOf(next).add(next);
    else this.units.delete(unit);
  }

  /** A destination keeps to one lane, which keeps its order. */
  private laneOf({ outgoing: { to } }: Parcel): ConfirmLane {
    let hash = 0;
    for (let index = 0; index < to.name.length; index++) hash = (hash * 31 + to.name.charCodeAt(index)) | 0;
    return this.lanes[Math.abs(hash) % this.lanes.length] as ConfirmLane;
  }
}
