import { execSync } from 'node:child_process';

/** The store's worker thread and the programs that tests spawn run from `dist`. */
export default function build() {
  execSync('npm run --silent build', { stdio: 'inherit' });
}
