const KiB = 1024;
const MiB = 1024 * KiB;

/** Set so that a message which one provider accepts fits every other. Sizes are in bytes of UTF-8. */
export const LIMITS = {
  defaultBodySize: 16 * MiB,
  bodySize: 256 * MiB,
  bodyDepth: 256,
  destinationName: 200,
  /** An id, type, correlation id, unit name or property name. */
  headerText: 255,
  propertyCount: 256,
  propertiesSize: 32 * KiB,
  /** What one transaction may hold until it commits. */
  transactionSize: 512 * MiB,
  /** The parts of one unit of work. Their bodies together may take `bodySize`. */
  workParts: 100_000,
  bridgeHops: 16,
  /** 100 years. */
  duration: 100 * 365.25 * 24 * 60 * 60 * 1000,
} as const;
