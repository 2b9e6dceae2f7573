//! The pairs of tables that the sidecar serves, one segment to a pair.
//!
//! The pair for workers that name no service is always there. Any other is created when a socket
//! message first names its service, and retired when a drain finds both of its tables empty.

use std::mem;
use std::sync::Arc;

use super::{Config, Problem, Report};
use crate::segment::{self, Contents, Layout, ServedSegment};
use crate::service::Service;
use crate::time::Interval;
use crate::{DropReason, Name, SegmentError};

pub(super) struct Pairs {
    name: Name,
    layout: Layout,
    max_services: usize,
    open: Vec<Pair>,
    report: Arc<Report>,
}

struct Pair {
    service: Service,
    /// The sidecar's name, with the service's suffix.
    name: Name,
    /// `None` while it cannot be created.
    segment: Option<ServedSegment>,
    /// The segment has been found damaged and takes no more writes.
    damaged: bool,
    /// One bucket's time, from the first check after the pair was created or drained.
    probation: Option<Interval>,
}

impl Pairs {
    pub(super) fn new(config: &Config, layout: Layout, report: Arc<Report>) -> Self {
        Self {
            name: config.name.clone(),
            layout,
            max_services: config.max_services,
            open: Vec::new(),
            report,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.open.len()
    }

    /// Takes over whatever a crashed sidecar left.
    pub(super) fn recover_all(&self) -> Vec<Contents> {
        let names = segment::of_services(&self.name).chain([self.name.clone()]);
        names.filter_map(|name| self.recover(&name)).collect()
    }

    fn recover(&self, name: &Name) -> Option<Contents> {
        let contents = segment::recover(name).map_err(|error| bad_segment(&self.report, error));
        (contents.ok()).inspect(|contents| report_damage(&self.report, contents, false))
    }

    pub(super) fn create_unnamed(&mut self) -> Result<(), SegmentError> {
        let segment = ServedSegment::create(&self.name, &self.layout)?;
        let mut pair = Pair::new(Service::default(), self.name.clone());
        pair.segment = Some(segment);
        self.open.push(pair);
        Ok(())
    }

    /// Gives a service its pair, if it has none and there is room. Returns what a crashed sidecar
    /// left in its place, which only Linux can find earlier.
    pub(super) fn create_for(&mut self, service: &Service) -> Option<Contents> {
        if self.open.iter().any(|pair| pair.service == *service) {
            return None;
        }
        let name = self.name.for_service(service);
        // Of two services whose suffixes collide, the second stays on the socket too.
        if self.open.len() > self.max_services || self.open.iter().any(|pair| pair.name == name) {
            self.report.stats().over_service_cap += 1;
            self.report.problem(Problem::ServiceCap(self.max_services));
            return None;
        }
        let left = self.recover(&name);
        let mut pair = Pair::new(service.clone(), name);
        pair.renew(&self.layout, &self.report);
        self.open.push(pair);
        left
    }

    /// Looks for damage, and tries again to create the segments that are missing.
    pub(super) fn check(&mut self, now: Option<u64>) {
        for pair in &mut self.open {
            if let Some(Err(error)) = pair.segment.as_ref().map(ServedSegment::check)
                && !mem::replace(&mut pair.damaged, true)
            {
                bad_segment(&self.report, error);
            }
            pair.renew(&self.layout, &self.report);
            let duration = self.layout.bucket;
            pair.probation = (pair.probation).or(now.map(|start| Interval { start, duration }));
        }
    }

    pub(super) fn due(&self, now: Option<u64>) -> impl Iterator<Item = &Service> {
        let due = self.open.iter().filter(move |pair| pair.is_due(now));
        due.map(|pair| &pair.service)
    }

    /// The destructive read, of each pair that is due and wanted.
    pub(super) fn drain_due(
        &mut self,
        now: Option<u64>,
        wanted: impl Fn(&Service) -> bool,
        mut keep: impl FnMut(Contents),
    ) {
        self.open.retain_mut(|pair| {
            if !pair.is_due(now) || !wanted(&pair.service) {
                return true;
            }
            let contents = pair.drain(&self.report);
            let idle = contents.backlogs.is_empty() && contents.checkpoints.is_empty();
            let stays = !idle || pair.service.is_unnamed();
            if stays {
                pair.renew(&self.layout, &self.report);
            }
            keep(contents);
            stays
        });
    }

    /// Drains and retires every pair.
    pub(super) fn drain_all(&mut self) -> impl Iterator<Item = Contents> {
        (self.open.drain(..)).map(|mut pair| pair.drain(&self.report))
    }
}

impl Pair {
    fn new(service: Service, name: Name) -> Self {
        Self {
            service,
            name,
            segment: None,
            damaged: false,
            probation: None,
        }
    }

    /// With no bucket to send, a pair is still drained once in a bucket's time if it may be idle
    /// and can be retired, or if workers have left drop counts in it.
    fn is_due(&self, now: Option<u64>) -> bool {
        let segment = self.segment.as_ref();
        self.damaged
            || segment.is_some_and(|segment| segment.has_due(now))
            || self.probation.is_some_and(|time| time.is_due(now))
                && (!self.service.is_unnamed() || segment.is_some_and(ServedSegment::has_drops))
    }

    fn renew(&mut self, layout: &Layout, report: &Report) {
        if self.segment.is_none() {
            match ServedSegment::create(&self.name, &layout.for_service(&self.service)) {
                Ok(segment) => self.segment = Some(segment),
                Err(error) => report.problem(Problem::NoSegment(error)),
            }
        }
    }

    fn drain(&mut self, report: &Report) -> Contents {
        let drained = self.segment.take().map(ServedSegment::drain);
        let contents = drained.unwrap_or_default();
        report_damage(report, &contents, mem::take(&mut self.damaged));
        self.probation = None;
        contents
    }
}

fn report_damage(report: &Report, contents: &Contents, known_damaged: bool) {
    if contents.cut_short && !known_damaged {
        bad_segment(report, SegmentError::Corrupt("length"));
    }
    if let count @ 1.. = contents.drops.get(DropReason::Unresolved) {
        report.problem(Problem::Unresolved(count));
    }
}

fn bad_segment(report: &Report, error: SegmentError) {
    report.dropped(DropReason::BadSegment, 1);
    report.problem(Problem::BadSegment(error));
}
