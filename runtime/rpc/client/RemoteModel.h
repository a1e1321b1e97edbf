#ifndef PUMICE_RPC_CLIENT_REMOTEMODEL_H
#define PUMICE_RPC_CLIENT_REMOTEMODEL_H

#include "rpc/client/Connection.h"

namespace pumice::rpc {

/// Returns a proxy for a model that the server has just loaded or cloned.
std::unique_ptr<Model> adoptRemoteModel(Model::Description description, Connection &connection,
                                        const wire::NewModelT &made);

/// The server's number for a model that is known to be remote.
uint32_t getRemoteNumber(const Model &model);

} // namespace pumice::rpc

#endif // PUMICE_RPC_CLIENT_REMOTEMODEL_H
