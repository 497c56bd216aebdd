/** Says that the app under test has misbehaved, rather than that it was used wrongly. */
export class TestFailure extends Error {
  override readonly name = 'TestFailure';
}
