import type { Command } from 'commander';
import type { Selection } from '../../admin/selection.js';
import { badUsage } from '../faults.js';

export function selecting(command: Command): Command {
  return command
    .option('--id <id>', 'only this message; may be repeated', (id: string, ids: string[] = []) => [...ids, id])
    .option('--selector <condition>', 'only those that match')
    .option('--search <text>', 'only those with this text in their body, headers or failure')
    .option('--cause <cause>', 'only this group of "failures"');
}

export function selectionIn({ id, selector, search, cause }: Selection): Selection {
  // As from a shell variable that is not set.
  if (selector?.trim() === '') throw badUsage('--selector is empty, and would select every message.');
  return { id: id?.length === 1 ? id[0] : id, selector, search, cause };
}

export function isPartial(selection: Selection): boolean {
  return Object.values(selection).some((value) => value !== undefined);
}

/** For a command that takes every message only when told to. */
export function chosenIn(options: Selection & { readonly all?: boolean }): Selection {
  const selection = selectionIn(options);
  if (isPartial(selection) !== Boolean(options.all)) return selection;
  throw badUsage('Say which messages: either --all, or some of --id, --selector, --search and --cause.');
}
