const { once } = require("node:events");
const { newClient } = require("sparkplug-client");

const nodes = {};
const now = (metrics) => ({ timestamp: Date.now(), metrics });

require("./commands")({
  // The node is born with one device, and born again whenever it is asked to be.
  async start(serverUrl, edgeNode, device, metrics, options) {
    const login = { username: "", password: "", clientId: edgeNode };
    const node = (nodes[edgeNode] = newClient({ serverUrl, groupId: "site", edgeNode, ...login }));
    const announce = () => {
      node.publishNodeBirth(now([]), options);
      node.publishDeviceBirth(device, now(metrics), options);
    };
    node.on("ncmd", announce);
    await once(node, "birth");
    announce();
  },
  send(edgeNode, device, metrics, options) {
    nodes[edgeNode].publishDeviceData(device, now(metrics), options);
  },
});
