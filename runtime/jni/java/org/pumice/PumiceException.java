package org.pumice;

/** A failure of the library. It has a subclass for each PumiceStatus. */
public abstract class PumiceException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private PumiceException(String message) {
    super(message);
  }

  static PumiceException of(int status, String message) {
    switch (status) {
      case 1:
        return new BadInput(message);
      case 2:
        return new Unsupported(message);
      case 3:
        return new OutOfMemory(message);
      case 4:
        return new DeviceLost(message);
      case 6:
        return new Cancelled(message);
      default:
        return new Internal(message);
    }
  }

  /** An argument or a file is wrong, or a run failed one of its checks. */
  public static final class BadInput extends PumiceException {
    private static final long serialVersionUID = 1;

    BadInput(String message) {
      super(message);
    }
  }

  /** The device or the library cannot do this. */
  public static final class Unsupported extends PumiceException {
    private static final long serialVersionUID = 1;

    Unsupported(String message) {
      super(message);
    }
  }

  /** The device or the host has too little memory. */
  public static final class OutOfMemory extends PumiceException {
    private static final long serialVersionUID = 1;

    OutOfMemory(String message) {
      super(message);
    }
  }

  /** Open the device again. Its old models and tensors can only be closed. */
  public static final class DeviceLost extends PumiceException {
    private static final long serialVersionUID = 1;

    DeviceLost(String message) {
      super(message);
    }
  }

  /** A fault in Pumice or in the driver. */
  public static final class Internal extends PumiceException {
    private static final long serialVersionUID = 1;

    Internal(String message) {
      super(message);
    }
  }

  /** You cancelled the run or the load. */
  public static final class Cancelled extends PumiceException {
    private static final long serialVersionUID = 1;

    Cancelled(String message) {
      super(message);
    }
  }
}
