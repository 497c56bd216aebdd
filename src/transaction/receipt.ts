import type { Delivery, Provider, Settlement } from '../provider/provider.js';

/** A message that a session has received, and that is settled together with other work. */
export interface Receipt {
  readonly provider: Provider;
  readonly delivery: Delivery;
  /** Its acknowledgement was part of a commit that has succeeded. */
  committed(): void;
  /** Acknowledges it on its own. Never rejects. */
  acknowledge(): Promise<void>;
  putBack(cause: unknown): void;
}

/** Acknowledges the receipts of `provider` in its commit, and the others after it. If that commit fails, all go back. */
export async function commitWith(
  receipts: readonly Receipt[],
  provider: Provider,
  commit: (acknowledgements: Settlement[]) => Promise<unknown>,
): Promise<void> {
  const local = receipts.filter((receipt) => receipt.provider === provider);
  try {
    await commit(local.map(({ delivery }) => ({ kind: 'acknowledge', delivery })));
  } catch (error) {
    for (const receipt of receipts) receipt.putBack(error);
    throw error;
  }
  for (const receipt of local) receipt.committed();
  if (local.length === receipts.length) return;
  await Promise.all(
    receipts.filter((receipt) => receipt.provider !== provider).map((receipt) => receipt.acknowledge()),
  );
}
