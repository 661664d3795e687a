// Preloaded into server-everything, which has no setting for its address and would bind every interface.

import { Server } from "node:net";

const { listen } = Server.prototype;

Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => {
    console.error(`listening on http://127.0.0.1:${this.address().port}/mcp`);
  });
};
