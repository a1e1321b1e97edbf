"""Android devices: finding them through adb, and building and starting the server on them."""
