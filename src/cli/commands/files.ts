import { existsSync } from 'node:fs';
import { mkdir, readdir } from 'node:fs/promises';
import { join } from 'node:path';
import type { Command } from 'commander';
import type { Selection } from '../../admin/selection.js';
import { BeanpostError, hasCode } from '../../core/errors.js';
import { STORE_FILE } from '../../provider/store-file.js';
import { type ApiClient, destinationPath } from '../api-client.js';
import { badUsage } from '../faults.js';
import { openInput } from '../input.js';
import { messages, report, type Shown, size } from '../output.js';
import { save } from '../save.js';
import { withProgress } from '../terminal.js';
import { define, reaching, wholeNumber } from './define.js';
import { selecting, selectionIn } from './selecting.js';

const NEWLINE = 10;

export function addFileCommands(program: Command): void {
  const exporting = define(
    program,
    'export <destination> [file]',
    'copy messages out as JSON Lines',
    'export orders.errors errors.jsonl',
    'export orders | jq .body',
  );
  reaching(selecting(exporting), exportTo);
  const importing = define(
    program,
    'import <destination> <file>',
    'store the messages of JSON Lines, unless any line is bad',
    'import orders orders.jsonl',
    `import orders - <<< '{"body":{"total":12}}'`,
  );
  reaching(importing.option('--from-line <number>', 'skip the lines before it', wholeNumber), importFrom);
  reaching(
    define(program, 'backup <directory>', 'copy a file store, even while it is in use', 'backup backups/monday'),
    backUpTo,
  );
}

async function exportTo(api: ApiClient, [name = '', file = '-']: string[], options: Selection & Shown): Promise<void> {
  if (file !== '-' && existsSync(file)) throw badUsage(`${file} exists already. Delete it, or choose another name.`);
  const lines = await api.download('GET', destinationPath(name, 'export'), { ...selectionIn(options) });
  let count = 0;
  await save(lines, file, api.signal, (chunk) => {
    for (let at = chunk.indexOf(NEWLINE); at >= 0; at = chunk.indexOf(NEWLINE, at + 1)) count++;
    return `Exported ${messages(count)}`;
  });
  if (file !== '-') report(options, { count }, `Exported ${messages(count)} to ${file}`);
}

async function importFrom(
  api: ApiClient,
  [name = '', file = '']: string[],
  options: Shown & { fromLine?: number },
): Promise<void> {
  const lines = await openInput(file, api.signal);
  const count = await withProgress((show) => {
    const onProgress = (done: number): void => show(done === 0 ? 'Checking' : `Imported ${messages(done)}`);
    return api.count(destinationPath(name, 'import'), lines, onProgress, { fromLine: options.fromLine });
  }).catch((error: unknown) => {
    if (hasCode(error, 'STOPPED') && error === api.signal.reason) {
      const message = `Interrupted. The app stores all of the file if it had checked it, and else none. Look at "${name}" before you repeat this.`;
      throw new BeanpostError('STOPPED', message);
    }
    throw error;
  });
  report(options, { count }, `Imported ${messages(count)}`);
}

async function backUpTo(api: ApiClient, [directory = '']: string[], options: Shown): Promise<void> {
  if (existsSync(directory) && (await readdir(directory)).length > 0)
    throw badUsage(`${directory} is not empty. Name a new directory.`);
  const store = await api.download('POST', 'backup');
  await mkdir(directory, { recursive: true, mode: 0o700 });
  let bytes = 0;
  await save(store, join(directory, STORE_FILE), api.signal, (chunk) => {
    bytes += chunk.length;
    return `Copied ${size(bytes)}`;
  });
  const text = `Copied ${size(bytes)} to ${directory}. It opens as the provider file:${directory}`;
  report(options, { directory, bytes }, text);
}
