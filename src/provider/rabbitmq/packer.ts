import { PACK_BYTES, PACK_MESSAGES, packedSize } from './pack.js';
import type { Parcel } from './shipment.js';

interface OpenPack {
  readonly parcels: Parcel[];
  bytes: number;
}

/** Groups the parcels that leave a lane in one go, and keeps the order of each destination. */
export class Packer {
  private readonly open = new Map<string, OpenPack>();

  constructor(private readonly publish: (parcels: readonly Parcel[]) => void) {}

  add(parcel: Parcel): void {
    const { to, envelope } = parcel.outgoing;
    let pack = this.open.get(to.name);
    if (!pack) {
      pack = { parcels: [], bytes: 0 };
      this.open.set(to.name, pack);
    }
    pack.bytes += packedSize(envelope);
    if (pack.parcels.push(parcel) === PACK_MESSAGES || pack.bytes >= PACK_BYTES) this.close(to.name);
  }

  /** Returns whether a pack was open. */
  close(name: string): boolean {
    const pack = this.open.get(name);
    if (!pack) return false;
    this.open.delete(name);
    this.publish(pack.parcels);
    return true;
  }

  closeAll(): void {
    if (this.open.size > 0) for (const name of this.open.keys()) this.close(name);
  }
}
