# Remote devices: what both sides share, the client's back end, and the server.
find_path(ASIO_INCLUDE_DIR asio.hpp REQUIRED)

add_custom_command(
  OUTPUT wire/Wire_generated.h
  COMMAND ${FLATC} --cpp --cpp-std c++17 --scoped-enums --gen-object-api
          --cpp-field-case-style lower --include-prefix schema
          -I ${CMAKE_CURRENT_SOURCE_DIR}/../schema -o ${CMAKE_CURRENT_BINARY_DIR}/wire
          ${CMAKE_CURRENT_SOURCE_DIR}/wire/Wire.fbs
  DEPENDS wire/Wire.fbs ../schema/Module.fbs ../schema/Target.fbs)

add_library(PumiceWire STATIC
  wire/Address.cpp
  wire/Conversions.cpp
  wire/Digest.cpp
  wire/Messages.cpp
  wire/Socket.cpp
  wire/Wire_generated.h)
target_include_directories(PumiceWire SYSTEM PUBLIC ${ASIO_INCLUDE_DIR})
target_link_libraries(PumiceWire PUBLIC PumiceCore)

add_library(PumiceRemote OBJECT
  client/Connection.cpp
  client/RemoteDevice.cpp
  client/RemoteModel.cpp
  client/RemoteTensor.cpp)
target_link_libraries(PumiceRemote PUBLIC PumiceWire)

add_library(PumiceServer STATIC
  server/Children.cpp
  server/DataBuffer.cpp
  server/Heartbeat.cpp
  server/Listener.cpp
  server/ModuleCache.cpp
  server/Server.cpp
  server/Service.cpp
  server/Session.cpp)
target_link_libraries(PumiceServer PUBLIC PumiceWire)
