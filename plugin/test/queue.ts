/** Hands things from whoever gets them to a test that waits for them. */
export class Queue<T> {
  readonly waiting: T[] = []
  readonly #takers: ((item: T) => void)[] = []

  put(item: T): void {
    const taker = this.#takers.shift()
    if (taker) taker(item)
    else this.waiting.push(item)
  }

  async take(): Promise<T> {
    return this.waiting.shift() ?? new Promise((taker) => this.#takers.push(taker))
  }
}
