interface Link<Item> {
  item: Item;
  next: Link<Item> | undefined;
}

/** A first-in, first-out queue. An array will not do, because `shift` moves all the items of a long one. */
export class Fifo<Item> {
  private head: Link<Item> | undefined;
  private tail: Link<Item> | undefined;

  get first(): Item | undefined {
    return this.head?.item;
  }

  push(item: Item): void {
    const link = { item, next: undefined };
    if (this.tail) this.tail.next = link;
    else this.head = link;
    this.tail = link;
  }

  shift(): Item | undefined {
    const item = this.first;
    this.head = this.head?.next;
    if (!this.head) this.tail = undefined;
    return item;
  }
}
