import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

const NAMES = ['chromium', 'chromium-browser', 'google-chrome'];
const onPath = (process.env.PATH ?? '').split(delimiter).flatMap((folder) => NAMES.map((name) => join(folder, name)));

/** An empty `CHROMIUM_BIN` means none. */
export const chromiumPath = (process.env.CHROMIUM_BIN ?? onPath.find((path) => existsSync(path))) || undefined;

export const HOW_TO_GET_CHROMIUM =
  'Install Chromium (on Debian: apt-get install chromium), or set CHROMIUM_BIN to the path of a Chromium or Chrome.';
