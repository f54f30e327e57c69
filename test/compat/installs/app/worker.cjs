module.exports = (item) => item * item;
