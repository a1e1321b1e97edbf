# Remote devices: what both sides share, the client's back end, and the server.
find_path(ASIO_INCLUDE_DIR asio.hpp REQUIRED)

add_custom_command(
  OUTPUT Wire_generated.h
  COMMAND ${FLATC} --cpp --cpp-std c++17 --scoped-enums --gen-object-api
          --cpp-field-case-style lower --include-prefix schema
          -I ${CMAKE_CURRENT_SOURCE_DIR}/../schema -o ${CMAKE_CURRENT_BINARY_DIR}
          ${CMAKE_CURRENT_SOURCE_DIR}/Wire.fbs
  DEPENDS Wire.fbs ../schema/Module.fbs ../schema/Target.fbs)

add_library(PumiceWire STATIC
  Address.cpp
  Conversions.cpp
  Digest.cpp
  Messages.cpp
  Socket.cpp
  Wire_generated.h)
target_include_directories(PumiceWire SYSTEM PUBLIC ${ASIO_INCLUDE_DIR})
target_link_libraries(PumiceWire PUBLIC PumiceCore)

add_library(PumiceRemote OBJECT Connection.cpp RemoteDevice.cpp RemoteModel.cpp RemoteTensor.cpp)
target_link_libraries(PumiceRemote PUBLIC PumiceWire)

add_library(PumiceServer STATIC
  Children.cpp
  DataBuffer.cpp
  Heartbeat.cpp
  Listener.cpp
  ModuleCache.cpp
  Server.cpp
  Service.cpp
  Session.cpp)
target_link_libraries(PumiceServer PUBLIC PumiceWire)
