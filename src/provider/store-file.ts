/** What a file store, or a backup of one, is called in its directory. */
export const STORE_FILE = 'beanpost.db';
