package org.pumice;

import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.LongConsumer;
import java.util.function.LongFunction;

/**
 * An object of the library. Any thread may use it or close it. Once it is closed, using it throws
 * an {@link IllegalStateException}, and it is freed as soon as no call, binding or submission needs
 * it. The garbage collector never frees it.
 */
public abstract class Handle implements AutoCloseable {
  /** The library may still write to a forgotten handle's buffers, so they must stay reachable. */
  private static final Set<Loans> LIVE_LOANS = ConcurrentHashMap.newKeySet();

  private final long address;
  private final LongConsumer release;
  private final Loans loans;
  /** The owner counts as one until it closes the handle. */
  private int users = 1;
  private boolean isClosed;

  Handle(long address, LongConsumer release) {
    this(address, release, new Loans());
  }

  /** Takes the loans over, and keeps them until it has been freed. */
  Handle(long address, LongConsumer release, Loans loans) {
    this.address = address;
    this.release = release;
    this.loans = loans.transfer();
    LIVE_LOANS.add(this.loans);
  }

  /** Closing a handle again does nothing. */
  @Override
  public final void close() {
    synchronized (this) {
      if (isClosed) return;
      isClosed = true;
    }
    removeUser();
  }

  /** Returns the address, which is valid until the matching {@link #removeUser}. */
  final synchronized long addUser() {
    if (isClosed) {
      throw new IllegalStateException("the " + getClass().getSimpleName() + " is closed");
    }
    ++users;
    return address;
  }

  final void removeUser() {
    synchronized (this) {
      if (--users > 0) return;
    }
    release.accept(address);
    loans.close();
    LIVE_LOANS.remove(loans);
  }

  final <T> T query(LongFunction<T> body) {
    long borrowed = addUser();
    try {
      return body.apply(borrowed);
    } finally {
      removeUser();
    }
  }

  final void call(LongConsumer body) {
    long borrowed = addUser();
    try {
      body.accept(borrowed);
    } finally {
      removeUser();
    }
  }
}
