package org.pumice;

import java.nio.ByteBuffer;
import java.util.Objects;

/** One tensor of a model's state, in a direct buffer. A cache has the rows that it holds. */
public final class StateTensor {
  private final ByteBuffer data;
  private final Element element;
  private final long[] shape;

  public StateTensor(ByteBuffer data, Element element, long... shape) {
    this.data = Objects.requireNonNull(data);
    this.element = Objects.requireNonNull(element);
    this.shape = shape.clone();
  }

  public ByteBuffer getData() {
    return data;
  }

  public Element getElement() {
    return element;
  }

  public long[] getShape() {
    return shape.clone();
  }
}
