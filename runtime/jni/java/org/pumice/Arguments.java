package org.pumice;

import java.nio.ByteBuffer;
import java.nio.LongBuffer;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.Collectors;

/** A run's inputs and outputs, checked and put into the model's order. */
final class Arguments {
  /** The fields of a PumiceInput or a PumiceOutput, and their number. */
  private static final int DATA = 0, BYTES = 1, TENSOR = 2, SHAPE = 3, FIELDS = 4;

  /** What the native methods take. They are valid for as long as the loans are. */
  final long[] inputs;
  final long[] outputs;

  private final List<Port> outputPorts;
  /** The library writes the outputs' shapes here, one after the other. */
  private final ByteBuffer shapes;

  Arguments(Model model, Map<String, ?> givenInputs, Map<String, ?> givenOutputs, Loans loans) {
    List<Port> inputPorts = model.getInputs();
    outputPorts = model.getOutputs();
    checkNames("input", givenInputs, inputPorts);
    checkNames("output", givenOutputs, outputPorts);

    inputs = new long[FIELDS * inputPorts.size()];
    for (int index = 0; index < inputPorts.size(); ++index) {
      Port port = inputPorts.get(index);
      setInput(FIELDS * index, port, givenInputs.get(port.getName()), loans);
    }

    outputs = new long[FIELDS * outputPorts.size()];
    shapes = Pumice.allocate(outputPorts.stream().mapToLong(Port::rank).sum() * Long.BYTES);
    long shape = loans.lendToWrite("the shapes", shapes).address;
    for (int index = 0; index < outputPorts.size(); ++index) {
      Port port = outputPorts.get(index);
      setOutput(FIELDS * index, port, givenOutputs.get(port.getName()), loans);
      outputs[FIELDS * index + SHAPE] = shape;
      shape += (long) port.rank() * Long.BYTES;
    }
  }

  /** Returns each output's shape in the last run that was waited for. */
  Map<String, long[]> getShapes() {
    LongBuffer sizes = shapes.asLongBuffer();
    Map<String, long[]> result = new LinkedHashMap<>();
    for (Port port : outputPorts) {
      long[] shape = new long[port.rank()];
      sizes.get(shape);
      result.put(port.getName(), shape);
    }
    return result;
  }

  private static void checkNames(String side, Map<String, ?> given, List<Port> ports) {
    List<String> names = ports.stream().map(Port::getName).collect(Collectors.toList());
    for (String name : given.keySet()) {
      if (!names.contains(name)) {
        throw new PumiceException.BadInput(
            "there is no " + side + " '" + name + "'\n  the model has " + names);
      }
    }
  }

  private void setInput(int start, Port port, Object value, Loans loans) {
    String what = "input '" + port.getName() + "'";
    if (value == null && takesGeometry(port)) value = new FrameGeometry();

    if (value instanceof Tensor) {
      inputs[start + TENSOR] = loans.lend((Tensor) value);
    } else if (value instanceof ByteBuffer) {
      setSpan(inputs, start, loans.lendToRead(what, (ByteBuffer) value));
    } else if (value instanceof FrameGeometry) {
      setSpan(inputs, start, loans.lendToRead(what, ((FrameGeometry) value).data));
    } else if (value instanceof Shaped) {
      long[] shape = ((Shaped) value).getShape();
      if (shape.length != port.rank()) {
        throw new PumiceException.BadInput(
            what + " has " + port.rank() + " axes, but was given " + shape.length);
      }
      setSpan(inputs, start, loans.lendToRead(what, ((Shaped) value).getData()));
      inputs[start + SHAPE] = loans.lend(shape);
    } else {
      throw refuse(what, value, "a ByteBuffer, a Shaped or a Tensor");
    }
  }

  private void setOutput(int start, Port port, Object value, Loans loans) {
    String what = "output '" + port.getName() + "'";
    if (value instanceof Tensor) {
      outputs[start + TENSOR] = loans.lend((Tensor) value);
    } else if (value instanceof ByteBuffer) {
      setSpan(outputs, start, loans.lendToWrite(what, (ByteBuffer) value));
    } else if (value != null) {
      throw refuse(what, value, "a ByteBuffer or a Tensor");
    }
  }

  private static boolean takesGeometry(Port port) {
    return port.getName().endsWith(FrameGeometry.SUFFIX)
        && port.getElement() == Element.INT32
        && port.getBytes() == FrameGeometry.FIELDS * Integer.BYTES;
  }

  private static void setSpan(long[] fields, int start, Loans.Span span) {
    fields[start + DATA] = span.address;
    fields[start + BYTES] = span.bytes;
  }

  private static PumiceException refuse(String what, Object value, String wanted) {
    String problem = value == null ? " is missing" : " is a " + value.getClass().getTypeName();
    return new PumiceException.BadInput(what + problem + "\n  give " + wanted);
  }
}
