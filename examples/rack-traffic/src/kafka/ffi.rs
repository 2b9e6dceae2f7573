//! What librdkafka knows and `rdkafka` does not wrap: a client's name, which broker served a
//! message, and which rack each broker is in.
//!
//! All of this crate's unsafe code is here.

use std::ffi::{CStr, c_char, c_int};
use std::ptr::NonNull;
use std::time::Duration;

use rdkafka::ClientContext;
use rdkafka::bindings as sys;
use rdkafka::client::Client;
use rdkafka::message::BorrowedMessage;
use rdkafka::types::{RDKafkaAdminOp, RDKafkaRespErr};

const NO_ERROR: RDKafkaRespErr = RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR;
/// The longest request time-out that librdkafka accepts.
pub(super) const MAX_TIMEOUT: Duration = Duration::from_secs(3600);
/// How long after the request's time-out to wait for librdkafka's own, more telling, error.
const GRACE_MS: c_int = 1_000;

/// A broker's id and rack.
pub(super) type Node = (i32, Option<String>);

/// The broker that a message was fetched from or delivered to.
pub(super) fn serving_broker(message: &BorrowedMessage<'_>) -> Option<i32> {
    // SAFETY: a `BorrowedMessage` keeps its message alive, and librdkafka made that message, so it
    // lies inside the larger structure that this call reads.
    let id = unsafe { sys::rd_kafka_message_broker_id(message.ptr()) };
    (id >= 0).then_some(id)
}

/// The name that `client` has in its statistics.
pub(super) fn client_name<C: ClientContext>(client: &Client<C>) -> String {
    // SAFETY: `client` keeps the handle alive, and the name is a C string inside the handle that
    // is written only when it is made.
    unsafe { copy_string(sys::rd_kafka_name(client.native_ptr())) }.unwrap_or_default()
}

/// Asks `broker` for every broker's rack. The default target, the controller, may not be reachable.
///
/// librdkafka 2.16 crashes on three replies to this request. One with an error code is ruled out
/// below. One with no cluster id is refused if the cluster has never given one. And one with no
/// broker is why `broker` must come from a list that the cluster has only just given.
pub(super) fn describe_cluster<C: ClientContext>(
    client: &Client<C>,
    broker: i32,
    timeout: Duration,
) -> Result<Vec<Node>, String> {
    // librdkafka gives negative ids meanings of its own, and aborts on some.
    if broker < 0 {
        return Err(format!("{broker} is not a broker id"));
    }
    if !has_cluster_id(client, timeout) {
        return Err("the cluster reports no cluster id".to_owned());
    }
    let timeout_ms = millis(timeout);
    let handle = client.native_ptr();

    // SAFETY: `client` keeps `handle` alive until this function returns, which is after each
    // `Owned` is dropped. Both objects are new, and are paired with their own destructors.
    let (options, replies) = unsafe {
        let operation = RDKafkaAdminOp::RD_KAFKA_ADMIN_OP_DESCRIBECLUSTER;
        let options = sys::rd_kafka_AdminOptions_new(handle, operation);
        (
            Owned::new(options, sys::rd_kafka_AdminOptions_destroy),
            Owned::new(sys::rd_kafka_queue_new(handle), sys::rd_kafka_queue_destroy),
        )
    };
    let (options, replies) = options.zip(replies).ok_or("cannot make the request")?;

    let mut reason: [c_char; 256] = [0; 256];
    // SAFETY: `options` is live and not shared. Each call writes at most `size` bytes to `text`,
    // the last of them a NUL, so the zeroed buffer always holds a C string.
    unsafe {
        let (options, size, text) = (options.ptr(), reason.len(), reason.as_mut_ptr());
        if sys::rd_kafka_AdminOptions_set_broker(options, broker, text, size) != NO_ERROR
            || sys::rd_kafka_AdminOptions_set_request_timeout(options, timeout_ms, text, size)
                != NO_ERROR
        {
            return Err(copy_string(text).unwrap_or_default());
        }
    }

    // The operations are not wanted. Asking for them holds the request to Metadata version 10,
    // whose reply has no error code: librdkafka would abort on one.
    // SAFETY: `options` is live and not shared. An error is ours to free.
    let refusal = unsafe {
        let error = sys::rd_kafka_AdminOptions_set_include_authorized_operations(options.ptr(), 1);
        Owned::new(error, sys::rd_kafka_error_destroy)
    };
    if refusal.is_some() {
        return Err("cannot choose the request's version".to_owned());
    }

    // SAFETY: all three pointers are live. The request copies the options and holds its own
    // reference to the queue, so both may be dropped while it is in flight. A polled event belongs
    // to the caller.
    let event = unsafe {
        sys::rd_kafka_DescribeCluster(handle, options.ptr(), replies.ptr());
        let event = sys::rd_kafka_queue_poll(replies.ptr(), timeout_ms + GRACE_MS);
        Owned::new(event, sys::rd_kafka_event_destroy)
    };
    read_nodes(&event.ok_or("timed out")?)
}

/// Unlike `Client::fetch_cluster_id`, this frees the id.
fn has_cluster_id<C: ClientContext>(client: &Client<C>, timeout: Duration) -> bool {
    // SAFETY: the handle is live. The id is null or ours to free, and is not read.
    unsafe {
        let id = NonNull::new(sys::rd_kafka_clusterid(
            client.native_ptr(),
            millis(timeout),
        ));
        id.map(|id| sys::rd_kafka_mem_free(client.native_ptr(), id.as_ptr().cast()))
            .is_some()
    }
}

fn millis(timeout: Duration) -> c_int {
    timeout.min(MAX_TIMEOUT).as_millis().max(1) as c_int
}

fn read_nodes(event: &Owned<sys::rd_kafka_event_t>) -> Result<Vec<Node>, String> {
    // SAFETY: the event is live. Its error text is a C string that lives as long as it does, and
    // an event of another type gives a null result. The reply has no error code, so any here is
    // librdkafka's own, and is a variant of the Rust enum.
    let result = unsafe {
        if sys::rd_kafka_event_error(event.ptr()) != NO_ERROR {
            let reason = copy_string(sys::rd_kafka_event_error_string(event.ptr()));
            return Err(reason.unwrap_or_default());
        }
        sys::rd_kafka_event_DescribeCluster_result(event.ptr())
    };
    if result.is_null() {
        return Err("the reply does not describe a cluster".to_owned());
    }

    let mut count = 0;
    // SAFETY: `result` is a successful DescribeCluster result, so it holds a description.
    let nodes = unsafe { sys::rd_kafka_DescribeCluster_result_nodes(result, &mut count) };
    let copy_node = |index| {
        // SAFETY: `index` is below `count`, the array's length. The event owns the array, its
        // nodes, none of which is null, and their racks, which are C strings or null.
        unsafe {
            let node = *nodes.add(index);
            let rack = copy_string(sys::rd_kafka_Node_rack(node));
            (sys::rd_kafka_Node_id(node), rack)
        }
    };
    Ok((0..count).map(copy_node).collect())
}

/// # Safety
///
/// `text` is null, or points to a NUL-terminated string that is live for the call.
unsafe fn copy_string(text: *const c_char) -> Option<String> {
    // SAFETY: it is not null, and the caller vouches for the rest.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })?;
    Some(text.to_string_lossy().into_owned())
}

/// A librdkafka object that is destroyed on drop.
struct Owned<T> {
    object: NonNull<T>,
    destroy: unsafe extern "C" fn(*mut T),
}

impl<T> Owned<T> {
    /// # Safety
    ///
    /// `object` is null, or is the caller's to free with `destroy`. The result is dropped before
    /// the client that made the object.
    unsafe fn new(object: *mut T, destroy: unsafe extern "C" fn(*mut T)) -> Option<Self> {
        NonNull::new(object).map(|object| Self { object, destroy })
    }

    fn ptr(&self) -> *mut T {
        self.object.as_ptr()
    }
}

impl<T> Drop for Owned<T> {
    fn drop(&mut self) {
        // SAFETY: `new` took the object over together with its destructor, which runs only here.
        unsafe { (self.destroy)(self.ptr()) }
    }
}
