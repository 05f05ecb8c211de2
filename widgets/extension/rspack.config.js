// The default module ids are hashes of paths, which would tie the build to one checkout.
module.exports = { optimization: { moduleIds: 'natural' } };
