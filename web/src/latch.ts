/** A promise that its holder resolves. */
export class Latch<Value = void> {
  isOpen = false;
  #resolve!: (value: Value) => void;
  readonly opened = new Promise<Value>((resolve) => (this.#resolve = resolve));

  /** Only the first value counts. */
  open(value: Value) {
    this.isOpen = true;
    this.#resolve(value);
  }
}
