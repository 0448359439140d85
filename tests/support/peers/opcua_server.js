const { OPCUAServer } = require("node-opcua-server");

const STATED_LIMIT = "i=11714";

let server;
const variables = {};

require("./commands")({
  async start(port, names, maxMonitoredItemsPerCall) {
    server = new OPCUAServer({
      port,
      host: "127.0.0.1",
      hostname: "127.0.0.1",
      serverCapabilities: { operationLimits: { maxMonitoredItemsPerCall } },
    });
    await server.initialize();
    const namespace = server.engine.addressSpace.registerNamespace("urn:test:plant");
    for (const name of names) {
      const variable = { nodeId: `s=${name}`, browseName: name, dataType: "Double" };
      variables[name] = namespace.addVariable(variable);
      this.write(name, 0, 86400);
    }
    await server.start();
  },
  write(name, value, secondsAgo) {
    const stamp = new Date(Date.now() - 1000 * secondsAgo);
    variables[name].setValueFromSource({ dataType: "Double", value }, undefined, stamp);
  },
  setState: (state) => server.setServerState(state),
  stateLimit(readable) {
    server.engine.addressSpace.findNode(STATED_LIMIT).accessLevel = readable ? 1 : 0;
  },
});
